# A small real model, served by llama.cpp under the name "smol".

model_name=HuggingFaceTB/SmolLM2-360M-Instruct
hub_refused=77 # The exit status that fetch_model.py keeps for this case.

# fetch_model OUT.gguf
fetch_model() {
  local venv=$cache/converter
  python3 -m venv "$venv" &&
    "$venv/bin/pip" install --quiet gguf==0.19.0 huggingface_hub==2.8.0 &&
    "$venv/bin/python" "$here/fetch_model.py" "$model_name" "$1.$$" &&
    mv "$1.$$" "$1"
}

start_model() {
  local llama=$cache/llama weights port status=0
  weights=$cache/${model_name#*/}-$(recipe_key <"$here/fetch_model.py").gguf
  [ -f "$weights" ] || fetch_model "$weights" || status=$?
  if [ $status -eq $hub_refused ]; then
    printf '\n!!!!!!!! %s !!!!!!!!\n\n' "THE HUB REFUSED $model_name: NO REAL MODEL WILL BE TESTED"
    announce EVALLEDGER_TEST_MODEL_URL ''
    announce EVALLEDGER_TEST_MODEL_REFUSED "$model_name"
    return
  fi
  [ $status -eq 0 ] || die "could not fetch $model_name"

  if [ ! -f "$llama/installed" ]; then
    command -v micromamba >/dev/null || die "llama.cpp is installed with micromamba: put it on PATH"
    rm -rf "$llama"
    micromamba create --quiet -y -p "$llama" -c conda-forge 'llama.cpp=*=cpu*'
    touch "$llama/installed"
  fi

  port=$(free_port)
  cp "$here/tools.jinja" "$dir/tools.jinja" # This also puts our folder on the command line.
  # One thread: more of them spin against each other while the tests keep the cores busy.
  launch model "$llama/bin/llama-server" --model "$weights" --alias smol \
    --host 127.0.0.1 --port "$port" --offline --no-webui \
    --ctx-size 8192 --parallel 1 --threads 1 --n-predict 256 \
    --jinja --chat-template-file "$dir/tools.jinja"
  await model curl -fs --max-time 5 --noproxy '*' "http://127.0.0.1:$port/health"
  announce EVALLEDGER_TEST_MODEL_URL "http://127.0.0.1:$port/v1"
}

stop_model() {
  halt model KILL # It holds nothing to save, and on TERM it would finish its queue first.
  rm -f "$dir/tools.jinja"
}
