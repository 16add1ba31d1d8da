# A control: backward_query with class means for queries.
_target_: retain.strategies.class_means.ClassMeans
