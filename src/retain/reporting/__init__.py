"""Tables, plots and the HTML report, made from runs' folders. Nothing here imports torch."""
