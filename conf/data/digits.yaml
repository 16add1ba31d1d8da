_target_: retain.data.bundled.digits
