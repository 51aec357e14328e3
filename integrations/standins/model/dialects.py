"""How each provider words its refusals, and counts tokens on Chat Completions."""

from typing import Any, Literal

from integrations.standins.model.exchange import Failure, Request

Dialect = Literal["openai", "deepseek", "vllm", "llama.cpp"]


def overflow(dialect: Dialect, request: Request, window: int) -> Failure:
    asked, limit = request.tokens, f"This model's maximum context length is {window} tokens. However,"
    match dialect:
        case "openai" if request.api == "responses":
            said = "Your input exceeds the context window of this model."
            return Failure(400, said, code="context_length_exceeded", param="input")
        case "openai":
            said = f"{limit} your messages resulted in {asked} tokens."
            return Failure(400, said, code="context_length_exceeded", param="messages")
        case "deepseek":
            said = f"{limit} you requested {asked} tokens ({asked} in the messages, 0 in the completion)."
            return Failure(400, said, code="invalid_request_error")
        case "vllm":
            said = f"{limit} your request has {asked} input tokens."
            return Failure(400, said, "BadRequestError", extras={"code": 400})
        case "llama.cpp":
            said = f"request ({asked} tokens) exceeds the available context size ({window} tokens), try increasing it"
            extras = {"code": 400, "n_prompt_tokens": asked, "n_ctx": window}
            return Failure(400, said, "exceed_context_size_error", extras=extras)


def blindness(dialect: Dialect) -> Failure:
    if dialect == "llama.cpp":
        return Failure(500, "image input is not supported", "server_error", extras={"code": 500})
    return Failure(400, "Invalid content type. image_url is only supported by certain models.")


def chat_usage(dialect: Dialect, request: Request, written: int) -> dict[str, Any]:
    usage = {"prompt_tokens": request.tokens, "completion_tokens": written, "total_tokens": request.tokens + written}
    match dialect:
        case "deepseek":
            missed = request.tokens - request.cached
            return usage | {"prompt_cache_hit_tokens": request.cached, "prompt_cache_miss_tokens": missed}
        case "vllm" if not request.cached:
            return {**usage, "prompt_tokens_details": None}
        case _:
            return {**usage, "prompt_tokens_details": {"cached_tokens": request.cached}}
