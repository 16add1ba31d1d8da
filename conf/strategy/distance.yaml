# Logits that fall with the distance from their class. Keeps nothing.
_target_: retain.strategies.distance.DistanceLogits
ridge: 0.1 # distance: a variance added to each class's, for inputs on a scale of about 1
