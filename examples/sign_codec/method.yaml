# Sync, with only the sign of each gradient's values on the way up
aggregation: sync
codec: sign_codec:SignCodec
codec_down: int8
codec_options:
  run: 512
