"""Sends UDP packets of its own making from the guest's interface. Each carries its name, after a marker."""

import socket
import struct


def checksum(content):
    total = sum(struct.unpack(f"!{len(content) // 2}H", content))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return ~total & 0xFFFF


def packet(source, target, text):
    udp = struct.pack("!4H", 4000, 9, 8 + len(text), 0) + text
    if ":" in target:
        ends = b"".join(socket.inet_pton(socket.AF_INET6, end) for end in (source, target))
        return b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, len(udp), socket.IPPROTO_UDP, 64) + ends + udp
    start = struct.pack("!BBHIBB", 0x45, 0, 20 + len(udp), 0, 64, socket.IPPROTO_UDP)
    ends = socket.inet_aton(source) + socket.inet_aton(target)
    return b"\x08\x00" + start + struct.pack("!H", checksum(start + ends)) + ends + udp


def main(params):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.bind(("eth0", 0))
        for name, source, target in params["packets"]:
            macs = bytes.fromhex(params["gateway"].replace(":", "")) + link.getsockname()[4]
            link.send(macs + packet(source, target, (params["marker"] + name).encode()))
    return {}
