# Requests of 150 intents, for model=pretrained.
_target_: retain.data.texts.intents
name: clinc150
