name: quiz
battery:
  name: quiz
  items: questions.csv
  scorers: {correct: {match: number}}   # or choice, for options; or exact, for short text
subjects: [bot]                         # for a real model: [mine], and uncomment it below
models:
  bot: {api: scripted, script: replies.yaml}
  # mine: {api: openai-chat, model: gpt-4o-mini, api_key_env: OPENAI_API_KEY}
  # mine: {api: openai-chat, model: my-model, base_url: "http://127.0.0.1:8080/v1"}
