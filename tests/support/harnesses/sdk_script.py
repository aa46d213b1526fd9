"""Somebody's own harness, on three SDKs. It takes its addresses and keys from the environment."""

import csv
from pathlib import Path

import anthropic
import openai
from google import genai

OPENAI, ANTHROPIC, GOOGLE = openai.OpenAI(), anthropic.Anthropic(), genai.Client()


def chat(prompt):
    messages = [{"role": "user", "content": prompt}]
    chunks = OPENAI.chat.completions.create(model="m", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def responses(prompt):
    return OPENAI.responses.create(model="m", input=prompt).output_text


def messages(prompt):
    asked = [{"role": "user", "content": prompt}]
    with ANTHROPIC.messages.stream(model="m", max_tokens=9, messages=asked) as stream:
        return stream.get_final_text()


def gemini(prompt):
    return GOOGLE.models.generate_content(model="m", contents=prompt).text


with Path("results.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["subject", "battery", "item", "repeat", "prompt", "response", "score"])
    for ask in chat, responses, messages, gemini:
        for repeat in 1, 2:
            answer = ask("Toss a coin.")
            score = int("heads" in answer)
            table.writerow(["m", "coins", ask.__name__, repeat, "Toss a coin.", answer, score])
