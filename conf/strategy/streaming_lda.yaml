_target_: retain.strategies.streaming_lda.StreamingLDA
shrinkage: 0.01 # toward a multiple of the identity
