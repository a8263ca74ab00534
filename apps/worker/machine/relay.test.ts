// The relay is Perl, in ../keeper. Here it runs without a keeper, on descriptors that the test gives it.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { fields, frame, INPUT_WINDOW_BYTES, readFrames, RELAY } from '#client/node';

function perl(program, sockets) {
  const stdio = ['ignore', 'pipe', 'inherit', ...Array(sockets).fill('pipe')];
  const child = spawn('perl', [`-I${import.meta.dirname}/../keeper`, '-MRelay', '-e', program], { stdio });
  onTestFinished(() => child.kill('SIGKILL'));
  return child;
}

function clientOn(socket) {
  const frames = readFrames(socket.on('error', () => undefined));
  const heard = {};
  return {
    socket,
    text: (kind) => Buffer.concat(heard[kind] ?? []).toString('latin1'),
    send: (kind, body) => socket.write(frame(kind, body)),
    /** Reads up to the next frame of a kind, and gives its body. */
    async next(kind) {
      for (;;) {
        const { value } = await frames.next();
        (heard[value.kind] ??= []).push(value.body);
        if (value.kind === kind) return value.body.toString();
      }
    },
  };
}

function exec(line, size = [0, 0]) {
  const child = perl('open my $socket, "+<&=", 3 or die; Relay::serve($socket, "exec")', 1);
  const client = clientOn(child.stdio[3]);
  client.send(RELAY.start, fields(...size, 'vt100', 'sh', '-c', line));
  return { ...client, child };
}

describe('a command', () => {
  it('gets all input while it prints, and ends after the output of what it left running', async () => {
    const data = randomBytes(INPUT_WINDOW_BYTES);
    const relay = exec('cat; (sleep 0.1; echo late >&2) & exit 3');
    relay.send(RELAY.input, data);
    relay.send(RELAY.endOfInput);
    expect(await relay.next(RELAY.exit)).toBe(String(3 << 8));
    expect(relay.text(RELAY.stdout) === data.toString('latin1')).toBe(true);
    expect(relay.text(RELAY.stderr)).toBe('late\n');
  });

  it('gets a signal past input that it does not read', async () => {
    const relay = exec('echo ready; exec sleep 600');
    relay.send(RELAY.input, Buffer.alloc(INPUT_WINDOW_BYTES));
    await relay.next(RELAY.stdout);
    relay.send(RELAY.signal, 'TERM');
    expect(await relay.next(RELAY.exit)).toBe('15');
  });

  it('ends on a terminal with its last output, though something still holds that', async () => {
    const relay = exec('trap "" HUP; cat <&2 & stty size; echo $TERM; seq 20000', [100, 30]);
    expect(await relay.next(RELAY.exit)).toBe('0');
    expect(relay.text(RELAY.stdout)).toMatch(/^30 100\r\nvt100\r\n1\r\n.*\n20000\r\n$/s);
  });

  it('is hung up when its client leaves with output unread, and may print while it cleans up', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'berth-relay-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const relay = exec(`trap 'sleep 0.1; echo bye; touch ${folder}/hung-up; exit' HUP; yes & wait`);
    await relay.next(RELAY.stdout);
    relay.socket.destroy();
    await once(relay.child, 'exit');
    await expect.poll(() => readdirSync(folder), { timeout: 10_000 }).toEqual(['hung-up']);
  });

  it('on a terminal is hung up only once, so that a shell runs its exit trap', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'berth-relay-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    // Two signals that come close together often count as one.
    const shells = [...'abcdefgh'];
    for (const name of shells) {
      const relay = exec('exec env PS1=task: bash --norc --noediting', [100, 30]);
      relay.send(RELAY.input, `trap 'touch ${folder}/${name}' EXIT; stty size\n`);
      while (!/30 100\s+task:/.test(relay.text(RELAY.stdout))) await relay.next(RELAY.stdout);
      relay.socket.destroy();
      await once(relay.child, 'exit');
    }
    await expect.poll(() => readdirSync(folder).sort(), { timeout: 10_000 }).toEqual(shells);
  });

  it.each([
    ['the start may come only once', RELAY.start, fields(0, 0, '', 'true')],
    ['size: expected columns and rows', RELAY.resize, fields('wide', 1)],
    ['is over the limit', RELAY.input, Buffer.alloc(2 * INPUT_WINDOW_BYTES)],
  ])('is given up with "%s"', async (problem, kind, body) => {
    const relay = exec('exec sleep 600');
    relay.send(kind, body);
    expect(await relay.next(RELAY.problem)).toContain(problem);
  });
});

it("types each client's keys once, though they are sent again through another relay", async () => {
  const child = perl(
    `my ($master, $slave) = Pty::open_pair(80, 24);
    my $counts = KeyCounts::create();
    for my $descriptor (3 .. 5) {
      open my $socket, '+<&=', $descriptor or die;
      Relay::serve($socket, 'terminal', $master, $counts), exit if !fork;
    }
    print scalar <$slave>`,
    3,
  );
  const line = child.stdout.toArray();
  const type = async (descriptor, client, offset, keys) => {
    const relay = clientOn(child.stdio[descriptor]);
    relay.send(RELAY.start, fields(client, offset));
    relay.send(RELAY.input, keys);
    const taken = await relay.next(RELAY.taken);
    relay.socket.destroy();
    return taken;
  };
  expect(await type(3, 'ada', 0, 'one two ')).toBe('8');
  expect(await type(4, 'bob', 0, 'three ')).toBe('6');
  expect(await type(5, 'ada', 4, 'two four\n')).toBe('13');
  expect((await line).join('')).toBe('one two three four\n');
});
