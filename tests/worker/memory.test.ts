import { spawnSync } from 'node:child_process';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { MockGateway } from './mock-gateway.js';

const MIB = 2 ** 20;
const [MEMFD_CREATE, MMAP] = process.arch === 'arm64' ? [279, 222] : [319, 9];
const HAS_PYTHON = spawnSync('python3', ['-V']).status === 0;
const gateway = new MockGateway();

beforeAll(() => gateway.start());
afterAll(() => gateway.close());

it.skipIf(!HAS_PYTHON)('spares a python3 task that starts subprocesses from four threads', async () => {
  const script = `
import subprocess, threading, time
heap, until = b'x' * ${150 * MIB}, time.monotonic() + 2
def spawn():
  while time.monotonic() < until: subprocess.run(['true'])
for _ in range(4): threading.Thread(target=spawn).start()`;
  const outcome = await gateway.run(['python3', '-c', script], { memoryBytes: 256 * MIB });
  expect(outcome).toMatchObject({ reason: 'EXITED', exitCode: 0 });
  expect(outcome.peakMemoryBytes).toBeLessThan(170 * MIB);
});

it('kills a task that writes 400 MiB to a memfd under 32Mi', async () => {
  const script = `open F, '>&=', syscall(${MEMFD_CREATE}, $name = 'm', 0); syswrite F, 'x' x ${MIB} for 1 .. 400; sleep 600`;
  const outcome = await gateway.run(['perl', '-e', script], { memoryBytes: 32 * MIB });
  expect(outcome.reason).toBe('OOM');
  expect(outcome.peakMemoryBytes).toBeGreaterThan(32 * MIB);
});

it('leaves a mapped file out of the peak by which a task escalates', async () => {
  const map = `open F, '<', $ARGV[0]; syscall(${MMAP}, 0, -s F, 1, 0x8001, fileno F, 0) != -1 or die $!`;
  const script = `${map}; vec($x, ${20 * MIB}, 8) = 1; sleep 600`;
  const outcome = await gateway.run(['perl', '-e', script, process.execPath], { memoryBytes: 16 * MIB });
  expect(outcome.reason).toBe('OOM');
  expect(outcome.peakMemoryBytes).toBeGreaterThan(16 * MIB);
  expect(outcome.peakMemoryBytes).toBeLessThan(24 * MIB);
});

it('reports no peak for a task that is too short to sample, but its CPU time', async () => {
  const { cpuMs, peakMemoryBytes } = await gateway.run(['true']);
  expect([typeof cpuMs, peakMemoryBytes]).toEqual(['number', undefined]);
});
