"""What tokens cost, and how many a request holds before a server has counted them."""

import math
from collections.abc import Iterable
from contextlib import suppress

import av
from genai_prices import calc_price
from pydantic_ai.usage import RequestUsage

from p2p.llm.content import Content, Image, Video
from p2p.llm.errors import ModelSetupError
from p2p.llm.settings import ProviderSettings, load_settings

# Rough, and on the high side, so that a cost cap bites early rather than late.
BYTES_PER_TOKEN = 3
TOKENS_PER_IMAGE = 2500
TOKENS_PER_VIDEO_FRAME = 300


def cost_usd(model: str, usage: RequestUsage, settings: ProviderSettings) -> float | None:
    """Return what usage costs on `provider:name`, or None if the model has no known price."""
    provider, _, name = model.partition(":")
    if provider == "openai" and settings.openai_base_url:
        # The address may be that of another hosted service, with prices of its own.
        with suppress(LookupError):
            return float(calc_price(usage, name, provider_api_url=str(settings.openai_base_url)).total_price)
    with suppress(LookupError):
        vendor = "google" if provider == "gemini" else provider
        return float(calc_price(usage, name, provider_id=vendor).total_price)
    if settings.p2p_model_price is None:
        return None
    per_input, per_output = settings.p2p_model_price
    return (usage.input_tokens * per_input + usage.output_tokens * per_output) / 1e6


def highest_cost_usd(
    model: str, input_tokens: int, output_tokens: int, settings: ProviderSettings
) -> float | None:
    """Some providers write a prompt to their cache unasked, and charge more for that."""
    usages = [
        RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens, cache_write_tokens=written)
        for written in (0, input_tokens)
    ]
    costs = [cost for usage in usages if (cost := cost_usd(model, usage, settings)) is not None]
    return max(costs, default=None)


def estimate_tokens(content: Iterable[Content]) -> int:
    return math.ceil(sum(map(_tokens, content)))


def _tokens(item: Content) -> float:
    if isinstance(item, Image):
        return TOKENS_PER_IMAGE
    if isinstance(item, Video):
        return _seconds(item) * item.fps * TOKENS_PER_VIDEO_FRAME
    digits = sum(map(str.isdigit, item))  # many tokenizers give each a token of its own
    return digits + (len(item.encode()) - digits) / BYTES_PER_TOKEN


def _seconds(video: Video) -> float:
    with av.open(video.path) as container:
        length = (container.duration or 0) / av.time_base
    return max(0.0, min(length, video.end or length) - (video.start or 0.0))


def is_priced(model: str) -> bool:
    return cost_usd(model, RequestUsage(input_tokens=1), load_settings()) is not None


def require_price(model: str) -> None:
    """A cost cap means nothing without one."""
    if not is_priced(model):
        raise ModelSetupError(
            f"--max-cost cannot be kept, because the price of {model} is not known. "
            "Set P2P_MODEL_PRICE to IN,OUT in USD per million tokens, or leave out --max-cost."
        )
