"""All that a recipe's sources are encoded with: the tokenizer and, for chat, its template."""

from corpusops.recipe.model import Recipe
from corpusops.store.store import Store
from corpusops.tokenizer.pinning import Resolved, resolve_tokenizer


def resolve_encoding(store: Store, recipe: Recipe) -> Resolved:
    """Writes nothing."""
    only_chat = all(source.chat for source in recipe.sources.values())
    tokenizer = resolve_tokenizer(store, recipe.tokenizer, only_chat)
    if not recipe.chat:
        return tokenizer
    from corpusops.tokenizer.chat.pinning import with_chat_template

    return with_chat_template(store, recipe, tokenizer)
