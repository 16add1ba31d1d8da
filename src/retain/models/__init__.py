"""Networks, and what can be read out of a trained one."""
