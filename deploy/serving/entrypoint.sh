#!/bin/sh
# The server takes this shell's place, and so hears SIGTERM. Of two flags with one name, the later counts.
exec tensormill_model_server --host=0.0.0.0 --port=8500 --rest_api_port=8501 \
  --model_name="$MODEL_NAME" --model_base_path="$MODEL_BASE_PATH/$MODEL_NAME" "$@"
