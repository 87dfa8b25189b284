// Rewrites the headers of a TCP packet as a NAT router does. The checksums are then checked afresh.
#include "../programs/parts/test.h"
#include <memloom.h>

struct __attribute__((packed)) packet {
  struct { uint8_t to[6], from[6]; uint16_t type; } ethernet;
  struct __attribute__((packed)) ip {
    uint8_t words : 4, version : 4, congestion : 2, service : 6;
    uint16_t length, id, fragment;
    uint8_t hops, protocol;
    uint16_t checksum;
    uint32_t from, to;
  } ip;
  struct __attribute__((packed)) {
    uint16_t from, to;
    uint32_t sequence, acknowledged;
    uint16_t flags, room, checksum, urgent;
  } tcp;
};

static uint16_t fold(uint32_t sum) {
  sum = (sum & 0xffff) + (sum >> 16);
  return sum + (sum >> 16);
}

static uint32_t sum_of(const void *start, int size) {
  uint32_t sum = 0;
  for (int at = 0; at < size; at += 2) {
    uint16_t half;
    memcpy(&half, (const char *)start + at, 2);
    sum += half;
  }
  return sum;
}

static uint16_t adjust(uint16_t checksum, uint32_t old, uint32_t new) {
  return ~fold((uint16_t)~checksum + (~old & 0xffff) + (~old >> 16) + (new & 0xffff) + (new >> 16));
}

NOINLINE int on_window(struct packet *p ML_WINDOW("csr"), int outward, uint32_t address, uint16_t port) {
  if (p->ethernet.type != 0x0008 || p->ip.version != 4 || p->ip.hops <= 1)
    return 0;
  memcpy(p->ethernet.from, p->ethernet.to, 6);
  memset(p->ethernet.to, 0xff, 6);
  p->ip.hops--;
  p->ip.service = outward ? 46 : 0;
  uint32_t old_address = outward ? p->ip.from : p->ip.to;
  uint16_t old_port = outward ? p->tcp.from : p->tcp.to;
  if (outward)
    p->ip.from = address, p->tcp.from = port;
  else
    p->ip.to = address, p->tcp.to = port;
  p->tcp.checksum = adjust(adjust(p->tcp.checksum, old_address, address), old_port, port);
  p->ip.checksum = 0;
  p->ip.checksum = ~fold(sum_of(&p->ip, sizeof p->ip));
  return 1;
}

static uint16_t tcp_sum(struct packet *p) { return fold(sum_of(&p->ip.from, 28) + 0x0600 + 0x1400); }

int main(void) {
  uint32_t random = 1;
  for (int round = 0; round < 12; round++) {
    struct packet packet;
    for (unsigned at = 0; at < sizeof packet; at++)
      ((uint8_t *)&packet)[at] = (random = random * 1664525 + 1013904223) >> 24;
    packet.ethernet.type = 0x0008, packet.ip.version = 4, packet.ip.hops = round;
    packet.tcp.checksum = 0, packet.tcp.checksum = ~tcp_sum(&packet);
    ml_window_load("csr", &packet, sizeof packet);
    int is_sent = on_window(&packet, round & 1, random, random >> 7);
    ml_window_store("csr", &packet, sizeof packet);
    CHECK(is_sent == (round > 1) && packet.ip.hops == round - is_sent && tcp_sum(&packet) == 0xffff);
    CHECK(!is_sent || fold(sum_of(&packet.ip, sizeof packet.ip)) == 0xffff);
    SHOW(digest(&packet, sizeof packet));
  }
}
