"""Made-up turns, which show what a template writes around the words of a conversation."""

from typing import Any

QUESTION, ANSWER, THOUGHT, RESULT = "Qzquestion", "Qzanswer", "Qzthought", "Qzresult"
FUNCTION, ARGUMENT = "qzfunction", "qzargument"
CALL_ID = "qzcall123"
"""Mistral's templates take only ids of nine characters."""

SYSTEM = {"role": "system", "content": "Qzsystem"}
USER = {"role": "user", "content": QUESTION}
ASSISTANT = {"role": "assistant", "content": ANSWER}
REASONING = {**ASSISTANT, "reasoning_content": THOUGHT, "thinking": THOUGHT}
TOOL = {"role": "tool", "name": FUNCTION, "tool_call_id": CALL_ID, "content": RESULT}
ARGUMENTS = {ARGUMENT: "qzvalue"}
_FUNCTION = {
    "name": FUNCTION,
    "description": "",
    "parameters": {"type": "object", "properties": {}},
}
TOOLS = [{"type": "function", "function": _FUNCTION}]


def calling(arguments: Any) -> dict[str, Any]:
    """An assistant's turn that calls a tool."""
    call = {"id": CALL_ID, "type": "function"}
    call_with = {**call, "function": {"name": FUNCTION, "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call_with]}
