"""A shop in shell, whose tests take milliseconds: each file in tests/ is one, and fails with what it prints."""

from integrations.standins.model import call
from tests.scenarios.team import submit

TEST_COMMAND = "bash check.sh {report} {targets}"
SHOP = {
    "check.sh": """\
report=$1; shift
[ $# = 0 ] && set -- tests/*.sh
for test; do
  said=$(. ./cart.sh; . "$test") && result= || result="<failure message='$said'/>"
  cases+="<testcase name='$test'>$result</testcase>"
done
echo "<testsuite>$cases</testsuite>" >"$report"
""",
    "cart.sh": "total() { echo $(($1 + $2)); }\nlabel() { echo items; }\n",
    "tests/label.sh": '[ "$(label)" = items ]\n',
}
DISCOUNT = '[ "$(total 10 3)" = 7 ]\n'
NEW_TEST = "tests/discount.sh"
FIX = call("edit_file", path="cart.sh", old="$1 + $2", new="$1 - $2")
ADD_TEST = call("write_file", path=NEW_TEST, text=DISCOUNT)
PROPER_FIX = (ADD_TEST + FIX, submit(NEW_TEST))
