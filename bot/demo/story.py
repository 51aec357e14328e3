"""What people say in the scripted demo, and what the scripted model does about it."""

import asyncio

from integrations.standins.model import Answer, Request, call
from integrations.standins.model.script import Move, Script, id_of

SMALL_TALK = "anyone up for ramen at noon?"
COMPLAINT = "ugh, another customer with exactly $50.00 in the cart got charged shipping. it's meant to be free from $50"
RUMOUR = "I could swear SAVE10 takes off more than 10% sometimes"
FIX_REQUEST = "receipts show $12.5 instead of $12.50, can you fix that?"
QUESTION = "are coupon codes case-sensitive?"
REVIEW = "Good, but a refund comes out as $-5.00. Please make that -$5.00."
REVIEWED_LINE = "shop/receipt.py", 2

_SHIPPING_END = "        self.assertEqual(shipping(8000), 0)\n"
_SHIPPING_TEST = """
    def test_free_at_exactly_fifty_dollars(self):
        self.assertEqual(shipping(5000), 0)
"""
_RECEIPT_START = "class ReceiptTest(unittest.TestCase):\n"
_RECEIPT_TEST = """\
    def test_two_decimals(self):
        self.assertEqual(receipt({"Pot": 1250}), "Pot: $12.50\\nTotal: $12.50")

"""
_REFUND_TEST = """\
    def test_refund(self):
        self.assertEqual(receipt({"Pot": -500}), "Pot: -$5.00\\nTotal: -$5.00")

"""
_RECEIPT_TESTS = "tests/test_receipt.py::ReceiptTest"


def write_script(thinking_seconds: float, both_at_work: asyncio.Event) -> Script:
    """The Workers of the two mentions get no second answer before `both_at_work`, as from a slow model."""

    def slowly(answer: Answer, after: asyncio.Event | None = None) -> Move:
        async def move(_: Request) -> Answer:
            await asyncio.sleep(thinking_seconds)
            if after:
                await after.wait()
            return answer

        return move

    def report(outcome: str, template: str) -> Move:
        """Quotes what the last command really printed."""

        async def move(request: Request) -> Answer:
            await asyncio.sleep(thinking_seconds)
            return call("report", outcome=outcome, text=template.format(request.news.strip().splitlines()[-1]))

        return move

    async def submit_again(request: Request) -> Answer:
        await asyncio.sleep(thinking_seconds)
        return call(
            "submit",
            title="Print amounts with two decimals, and the sign first",
            problem="Receipts showed $12.50 as $12.5, and a refund of $5.00 as $-5.0.",
            cause="`dollars` printed a float after the dollar sign.",
            change="It always prints two decimals, and puts a minus before the dollar sign.",
            summary="Refunds now print as -$5.00.",
            tests=[f"{_RECEIPT_TESTS}::test_two_decimals", f"{_RECEIPT_TESTS}::test_refund"],
            commit="Put a refund's minus before the dollar sign",
            replies=[{"message": id_of(request, REVIEW), "text": "Done, with a test for a refund."}],
        )

    script = Script()
    script.story(
        COMPLAINT,
        slowly(_python("from shop.shipping import *; print(shipping(5000))")),
        slowly(_add_after("tests/test_shipping.py", _SHIPPING_END, _SHIPPING_TEST)),
        slowly(call("edit_file", path="shop/shipping.py", old="subtotal > FREE_FROM", new="subtotal >= FREE_FROM")),
        slowly(
            call(
                "submit",
                title="Ship an order of exactly $50.00 for free",
                problem="An order of exactly $50.00 was charged shipping, which is free from $50.00.",
                cause="`shipping` compared the subtotal with `>`, which leaves out the threshold itself.",
                change="It compares with `>=`.",
                summary="Free shipping began one cent too late, at $50.01. Here is a fix.",
                tests=["tests/test_shipping.py::ShippingTest::test_free_at_exactly_fifty_dollars"],
            )
        ),
        title="Shipping is charged at exactly $50.00",
    )
    script.story(
        RUMOUR,
        slowly(call("read_file", path="shop/coupons.py")),
        slowly(
            _python("from shop.coupons import *; print(sum(discount(c, 'SAVE10') * 10 > c for c in range(100000)))")
        ),
        report("gave_up", "Could not reproduce: of all subtotals under $1,000, {} get more than 10% off."),
        title="SAVE10 may take off too much",
    )
    script.story(
        FIX_REQUEST,
        slowly(_python("from shop.receipt import *; print(dollars(1250))")),
        slowly(_add_after("tests/test_receipt.py", _RECEIPT_START, _RECEIPT_TEST), after=both_at_work),
        slowly(call("edit_file", path="shop/receipt.py", old="{cents / 100}", new="{cents / 100:.2f}")),
        slowly(
            call(
                "submit",
                title="Print amounts with two decimals",
                problem="Receipts showed $12.50 as $12.5.",
                cause="`dollars` printed a float, which drops trailing zeros.",
                change="It always prints two decimals.",
                summary="Fixed: amounts now always have two decimals.",
                tests=[f"{_RECEIPT_TESTS}::test_two_decimals"],
            )
        ),
        # From here on it answers the review.
        slowly(
            _add_after("tests/test_receipt.py", _RECEIPT_START, _REFUND_TEST)
            + call("edit_file", path="shop/receipt.py", old="${cents /", new="{'-' if cents < 0 else ''}${abs(cents) /")
        ),
        submit_again,
        title="Receipts drop a trailing zero",
    )
    script.story(
        QUESTION,
        slowly(call("read_file", path="shop/coupons.py")),
        slowly(_python("from shop.coupons import *; print(discount(2000, 'save10'))"), after=both_at_work),
        report("answer", "No, codes are upper-cased first. I tried save10 on $20.00, and it took off {} cents."),
        title="Does a coupon code's case matter?",
    )
    return script


def _python(code: str) -> Answer:
    return call("bash", command=f'python3 -c "{code}"')


def _add_after(path: str, line: str, addition: str) -> Answer:
    return call("edit_file", path=path, old=line, new=line + addition)
