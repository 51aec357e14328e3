"""Seeded talk about software: a few words very often, and a long tail of words, names and errors."""

import random
from functools import cache
from itertools import accumulate
from typing import NamedTuple

_GRAMMAR = """the to a is it i we and in of that for this on you not with be was but can have so if just do are at now
what will from there when should as or no an looks think all has after still up out again like one get see some"""
_WORK = """test deploy error build fix merge review branch release staging production failing check issue change update
user customer api request log server database order page config ci commit run time data service broken works slow
version job queue cache checkout payment query timeout email account file field version token team meeting today
tomorrow thanks please ticket revert restart alert dashboard metric latency memory disk cpu cluster pod node container
image docker script migration schema index table column row value null empty missing wrong duplicate flaky retry
connection network proxy header cookie session login password permission role admin setting flag feature rollout
button form modal layout style font colour mobile browser safari chrome firefox android tablet screen scroll click
invoice total price discount coupon tax refund shipping address cart basket product catalogue inventory stock warehouse
supplier currency euro dollar rounding cent amount balance subscription renewal trial plan upgrade downgrade receipt
report export import csv pdf json upload download attachment thumbnail search filter sort pagination cursor limit
webhook event notification template translation locale timezone date calendar schedule cron worker batch stream
backup restore replica primary failover lock deadlock transaction rollback leak crash hang freeze spike outage incident
certificate dns domain redirect route endpoint gateway client library dependency package lint type compile bundle
documentation readme changelog estimate sprint roadmap design prototype feedback demo lunch coffee holiday standup
monday friday weekend morning evening midnight week month quarter year minute second hour twice random sometimes
always never first last next previous large small long short old new stale fresh expired invalid unknown hidden visible
add remove delete create rename move copy save load send receive parse format render validate calculate convert
show hide open close start stop cancel confirm approve reject block allow skip ignore count charge apply reset sync
delivery parcel tracking label carrier return voucher gift wishlist rating comment profile avatar name phone postcode
country region language guest member owner partner vendor analytics funnel conversion campaign banner newsletter
audit consent privacy encryption secret key signature hash salt quota throttle budget capacity shard partition
heap thread pool socket buffer packet byte unicode emoji accent whitespace quote comma decimal integer overflow
negative zero boundary offset range window interval delay race order snapshot fixture mock coverage benchmark profile"""
_AREAS = "billing checkout orders accounts search shipping catalogue reports mail admin storage auth".split()  # noqa: SIM905
_THINGS = """invoice total discount coupon tax refund address cart product stock currency price receipt export upload
filter cursor webhook template locale date schedule session token password role label parcel rating avatar""".split()  # noqa: SIM905
_VERBS = "parse load save render validate calculate convert send apply sync fetch format".split()  # noqa: SIM905
_FAULTS = """is wrong|is missing|is duplicated|times out|crashes|is slow|is stale|is ignored|shows twice|is cut off|is
not saved|leaks memory|fails silently|is off by one""".replace("\n", " ").split("|")
_ERRORS = (
    "ConnectionResetError: [Errno 104] Connection reset by peer",
    "TypeError: Cannot read properties of undefined (reading '{thing}')",
    "KeyError: '{thing}_id'",
    "psycopg.errors.DeadlockDetected: deadlock detected in {area}",
    "AssertionError: expected {number} but got {other}",
    "ERR_CONN_RESET while calling {name}",
    "TimeoutError: {name} took more than {number} ms",
    "E{number}: {thing} is not valid",
    "ValueError: invalid literal for int() with base 10: '{thing}'",
    "OSError: [Errno 28] No space left on device",
)
_CHINESE = """的 了 我们 这个 问题 测试 部署 订单 支付 失败 用户 数据库 发票 金额 错误 缓存 超时 登录 页面 优惠券
退款 库存 地址 税 导出 报表 搜索 重复 邮件 通知 权限 配置 版本 发布 回滚 日志 服务器 接口 延迟 内存"""
_JAPANESE = """の が を は です ました テスト デプロイ 注文 決済 失敗 ユーザー 請求書 金額 エラー キャッシュ
ログイン 画面 クーポン 返金 在庫 住所 検索 重複 メール 通知 権限 設定 確認 修正"""
_KOREAN = """테스트가 배포를 주문 결제가 실패했습니다 사용자 청구서 금액이 오류 캐시를 로그인 화면에서 쿠폰 환불
재고가 주소 검색 확인"""
_CJK = ("", _CHINESE), ("", _JAPANESE), (" ", _KOREAN)
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_RARE_WORDS = 60_000
_VAGUE = (
    "what was that thing we had a while ago with {}",
    "didn't somebody already look into {}, maybe last month?",
    "I think we talked about {} at some point but I can't remember where it ended up",
)


def _zipf(count: int) -> list[float]:
    return list(accumulate(1 / (rank + 2.7) ** 1.1 for rank in range(count)))


@cache
def _vocabulary() -> tuple[list[str], list[str], list[str], list[float]]:
    """Real words, made-up ones, and all by frequency. The same for every seed, so that questions fit any history."""
    spelling = random.Random(0)
    known = list(dict.fromkeys(_WORK.split()))
    rare = ["".join(spelling.choices(_SYLLABLES, k=3 + rank % 2)) + "n" for rank in range(_RARE_WORDS)]
    words = [*_GRAMMAR.split(), *known, *rare]
    return known, rare, words, _zipf(len(words))


class Matter(NamedTuple):
    title: str
    request: str
    summary: str
    review: str
    paths: tuple[str, ...]


class Chatter:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self._known, self._rare, self._words, self._weights = _vocabulary()
        self._drawn: list[str] = []

    def words(self, count: int) -> str:
        if len(self._drawn) < count:
            self._drawn = self.random.choices(self._words, cum_weights=self._weights, k=count + 2000)
        drawn = self._drawn[-count:]
        del self._drawn[-count:]
        return " ".join(drawn)

    def name(self) -> str:
        verb, thing, other = self.random.choice(_VERBS), *self.random.choices(_THINGS, k=2)
        return self.random.choice([f"{verb}_{thing}_{other}", f"{verb}{thing.title()}{other.title()}"])

    def path(self) -> str:
        return f"src/{self.random.choice(_AREAS)}/{self.random.choice(_THINGS)}.py"

    def commit(self) -> str:
        return f"{self.random.getrandbits(160):040x}"

    def error(self) -> str:
        choice, number = self.random.choice, self.random.randrange
        return choice(_ERRORS).format(
            thing=choice(_THINGS), area=choice(_AREAS), name=self.name(), number=number(9999), other=number(9999)
        )

    def log(self) -> str:
        frames = (f'  File "{self.path()}", line {self.random.randrange(900)}, in {self.name()}' for _ in range(8))
        return "\n".join(["Traceback (most recent call last):", *frames, self.error()])

    def cjk(self, count: int) -> str:
        joint, vocabulary = self.random.choice(_CJK)
        words = vocabulary.split()
        return joint.join(self.random.choices(words, cum_weights=_zipf(len(words)), k=count))

    def message(self) -> str:
        roll = self.random.random()
        if roll < 0.03:
            return self.cjk(self.random.randint(3, 12))
        said = self.words(2 + int(self.random.expovariate(1 / 11)))
        if roll > 0.2:
            return said
        extra = self.random.choice([self.name, self.name, self.path, self.error, self._reference])
        return f"{said} `{extra()}` {self.words(2)}"

    def _reference(self) -> str:
        number = self.random.randrange
        return self.random.choice([self.commit()[:8], f"v{number(4)}.{number(30)}.{number(9)}", f"#{number(5000)}"])

    def matter(self) -> Matter:
        area, thing, fault = map(self.random.choice, (_AREAS, _THINGS, _FAULTS))
        when = " ".join(self.random.sample(self._known, 2))
        return Matter(
            title=f"{thing.title()} {fault} in {area} after {when}",
            request=f"the {thing} {fault} after {when}, {self.message()} {self.words(12)}",
            summary=f"`{self.name()}` now handles {when} for each {thing}. {self.words(30)}",
            review=f"{self.words(10)} {thing} {self.words(8)}",
            paths=(f"src/{area}/{thing}.py", f"tests/{area}/test_{thing}.py"),
        )

    def question(self, sort: str) -> str:
        choice, sample = self.random.choice, self.random.sample
        match sort:
            case "rare":
                return choice([choice(self._rare[:5000]), self.name(), " ".join(sample(self._rare, 2))])
            case "common":
                return " ".join(sample(self._known[:40], self.random.randint(1, 4)))
            case "vague":
                return choice(_VAGUE).format(
                    f"the {choice(_THINGS)} and {' '.join(sample(self._known, 4))} {self.words(6)}"
                )
            case "error":
                return self.error()
            case "cjk":
                return self.cjk(self.random.randint(1, 5))
        raise ValueError(f"There are no questions of the sort {sort!r}.")
