"""The annotate stage: facts about single documents."""
