# Synaptic intelligence.
_target_: retain.strategies.si.SynapticIntelligence
strength: 10.0
