"""Rate limits on requests and tokens, as token buckets."""

import time

from workbench.gateway.errors import GatewayError
from workbench.gateway.shared_values import SharedValues

_BUCKET_TTL_SECONDS = 3600


class RateLimiter:
    """Keeps one bucket for each unit and account. A bucket holds one minute's allowance, and refills evenly."""

    def __init__(self, values: SharedValues) -> None:
        self._values = values

    async def consume(self, unit: str, account: str, amount: float, per_minute: int) -> None:
        """Take an amount from a bucket.

        Args:
            unit: What is counted, such as "requests" or "tokens". Error messages show it.
            account: Whose bucket it is: an account, or a client's address.
            amount: How much to take.
            per_minute: The limit.

        Raises:
            GatewayError: The bucket holds too little (429).
        """
        if amount > per_minute:
            message = (
                f"this request may need {amount:,.0f} {unit}, and the limit is {per_minute:,} a minute: "
                "lower max_tokens"
            )
            raise GatewayError(429, "request_too_large", message)
        await self._take(unit, account, amount, per_minute, allow_debt=False)

    async def adjust(self, unit: str, account: str, amount: float, per_minute: int) -> None:
        """Correct an earlier `consume`. It never fails, and a negative amount is given back."""
        await self._take(unit, account, amount, per_minute, allow_debt=True)

    async def _take(self, unit: str, account: str, amount: float, per_minute: int, allow_debt: bool) -> None:
        def take(bucket: list[float] | None) -> list[float]:
            now = time.time()
            level, updated = bucket or (per_minute, now)
            refill = max(0, now - updated) * per_minute / 60
            level = min(per_minute, level + refill)
            if level < amount and not allow_debt:
                message = f"the rate limit of {per_minute:,} {unit} a minute is reached: try again later"
                retry_after = (amount - level) * 60 / per_minute
                raise GatewayError(429, "rate_limit_exceeded", message, retry_after)
            return [min(per_minute, level - amount), now]

        await self._values.update((unit, account), take, _BUCKET_TTL_SECONDS)
