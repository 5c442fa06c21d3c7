"""Section 6's opening: the findings are not peculiar to PerNet."""

from claims.claim import Claim, Topic
from claims.points import REAL_DATA
from claims.training_time import no_gain_past_six

TOPIC = Topic(
    section="6.3",
    title="with real data",
    introduction="The real sets count in the claims above wherever accuracy matters. What is left "
    "to test is the timing of another model.",
    shown=REAL_DATA,
    figures=tuple(f"{table}.{name}" for table in REAL_DATA for name in ("figure7", "to_accuracy")),
    claims=(
        Claim(
            title="LeNet saturates a slow link too",
            statement="LeNet on MNIST leads to the same conclusions as PerNet.",
            paper="The start of section 6 says so, and shows no data.",
            criterion="At 100 Mbps, 16 workers do not beat 8 under either method.",
            table=REAL_DATA[0],
            judge=no_gain_past_six,
            not_testable="The paper does not give LeNet's time on its boards, so we assume it.",
            why="Our LeNet is a twelfth of PerNet's size, so at about the same pace 16 workers do "
            "not fill the link.",
        ),
    ),
)
