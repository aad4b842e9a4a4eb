"""What the tests in both servers share. scripts/suites/servers runs them, in the servers' environments."""

import os
import pydoc_data.topics

MODEL = os.environ["MODEL"]
LONG = "\n".join(pydoc_data.topics.topics.values())
TEXTS = [
    "Hello, world",
    " naïve e\u0301 中文字 🙂🏳️‍🌈 Привет\n\n\t12345 <|im_end|> don't  ",
    "def f(x):\n    return x\0\ufffd",
    LONG[:3000],
]
