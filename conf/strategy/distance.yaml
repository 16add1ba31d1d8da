_target_: retain.strategies.distance.DistanceLogits
ridge: 0.1 # a variance added to each class's; it suits inputs on a scale of about 1
