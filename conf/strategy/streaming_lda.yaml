# Streaming linear discriminant analysis, with no network.
_target_: retain.strategies.streaming_lda.StreamingLDA
shrinkage: 0.01 # of the covariance, toward a multiple of the identity
