"""A classifier from the Hub. In a recipe beside this file: `scores: {mood: sentiment.py:mood}`."""

from transformers import pipeline

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
classify = pipeline("text-classification", MODEL)


def mood(texts: list[str]) -> list[dict[str, object]]:
    """Gives the columns mood.label and mood.score."""
    return list(classify(texts, truncation=True, batch_size=16))
