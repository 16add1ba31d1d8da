_target_: retain.samplers.inferred.Inferred
doubt: 0.14 # unless the run splits the classes: the share of new rows left to absent old classes
ridge: 0.1 # a variance added to each class's, in a run that splits the classes
