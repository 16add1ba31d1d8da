_target_: retain.strategies.references.Finetune
