_target_: retain.data.texts.intents
name: clinc150
