"""An IPMI BMC on loopback that draws 180 W when on and 8 W when off.

Usage: bmc.py PORT USER PASSWORD. Each order that it obeys is printed on a line.
"""

import struct
import sys
import time
from typing import Any

from pyghmi.ipmi.bmc import Bmc  # type: ignore[import-untyped, import-not-found, unused-ignore]

DCMI_POWER_READING = (0x2C, 0x02)
DCMI_GROUP = 0xDC
MEASURING = 0x40


class Node(Bmc):  # type: ignore[misc, unused-ignore]
    """A machine that starts out on, and obeys at once."""

    on: bool = True

    def obey(self, order: str) -> None:
        self.on = order == "on"
        print(order, flush=True)

    def get_power_state(self) -> str:
        return "on" if self.on else "off"

    def power_on(self) -> None:
        self.obey("on")

    def power_shutdown(self) -> None:
        self.obey("soft")

    def power_off(self) -> None:
        self.obey("cut")

    def handle_raw_request(self, request: dict[str, Any], session: Any) -> None:
        if (request["netfn"], request["command"]) != DCMI_POWER_READING:
            super().handle_raw_request(request, session)
            return
        watts = 180 if self.on else 8
        # Present, least, most and mean watts; the time; the period in ms; the state.
        fields = (watts, 1, 999, 500, int(time.time()), 1000, MEASURING)
        reply = struct.pack("<B4HIIB", DCMI_GROUP, *fields)
        session.send_ipmi_response(data=list(reply))


if __name__ == "__main__":
    port, user, password = sys.argv[1:]
    Node({user: password}, port=int(port), address="127.0.0.1").listen()
