_target_: retain.strategies.streaming_lda.StreamingLDA
shrinkage: 0.1 # toward a multiple of the identity
