_target_: retain.data.texts.intents
name: banking77
