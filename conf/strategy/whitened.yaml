# Fine-tuning with lower rates where the old inputs were strong.
_target_: retain.strategies.whitened.WhitenedFinetune
gain: 100.0 # of the first layer's rate, along directions in which the old inputs were weak
damping: 0.1 # the second moment at which a direction's rate is halved
directions: 128 # how many of the old inputs' strongest directions it keeps
