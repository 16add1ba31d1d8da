# Plain training on the new rows.
_target_: retain.strategies.references.Finetune
