_target_: retain.data.bundled.diabetes
