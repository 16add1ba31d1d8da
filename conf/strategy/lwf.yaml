# Learning without forgetting.
_target_: retain.strategies.lwf.LearningWithoutForgetting
alpha: 1.0
temperature: 2.0 # softens both networks' probabilities
