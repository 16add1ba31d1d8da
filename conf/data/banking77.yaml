# Customers' messages of 77 intents, for model=pretrained.
_target_: retain.data.texts.intents
name: banking77 # the data set's folder under $RETAIN_DATA
