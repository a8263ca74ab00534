import { PassThrough } from 'node:stream';
import { expect, it } from 'vitest';
import { INPUT_WINDOW_BYTES, readFrames, RELAY } from '#client/node';
import { parsePorts } from './forward.js';
import { InputWindow } from './input-window.js';
import { EscapeFilter } from './keyboard.js';
import { withoutQueries } from './reattach.js';

it.each([
  [['~.'], '', true],
  [['ls\r', '~', '.', 'more'], 'ls\r', true],
  [['cd ~.'], 'cd ~.', false],
  [['\r~~.'], '\r~.', false],
  [['\r~', '/bin/é'], '\r~/bin/é', false],
  [['~\r~.'], '~\r', true],
])('the keys %j pass as %j; an escape: %s', (reads, passed, escaped) => {
  const filter = new EscapeFilter();
  const seen = { passed: '', escaped: false };
  for (const read of reads) {
    if (seen.escaped) break;
    const { keys, escaped } = filter.push(Buffer.from(read));
    Object.assign(seen, { passed: seen.passed + keys.toString(), escaped });
  }
  expect(seen).toEqual({ passed, escaped });
});

it.each([
  [undefined, { local: 0, remote: undefined }],
  ['8888', { local: 8888, remote: 8888 }],
  ['9000:8888', { local: 9000, remote: 8888 }],
  ['0:80', { local: 0, remote: 80 }],
  ['8888:task', { local: 8888, remote: undefined }],
])('reads the ports %s', (typed, ports) => {
  expect(parsePorts(typed)).toEqual(ports);
});

it.each(['', '0', '80:0', '65536', '1:65536', '80:', ':80', 'task', 'host:80', '1:2:3', '-1', '1e3'])(
  'refuses the ports %j',
  (typed) => {
    expect(() => parsePorts(typed)).toThrow(/^ports: expected/);
  },
);

it('takes the questions out of old output, and leaves the drawing', () => {
  const drawing = '\x1b[?1049h\x1b[2;1H\x1b[31mé\x1b[0m\x1b]0;title?\x07\x1b[22;0;0t\x1b[2 q';
  const questions = ['\x1b[6n', '\x1b[>c', '\x1b]11;?\x07', '\x1b[?12$p', '\x1bP+q436f\x1b\\', '\x1b[18t'];
  expect(withoutQueries(Buffer.from(questions.join(drawing))).toString()).toBe(drawing.repeat(5));
});

async function sentTo(relay) {
  const frames = [];
  for await (const { kind, body } of readFrames(relay.end())) frames.push(kind === RELAY.input ? body : kind);
  return frames;
}

it('sends the next relay only the input that the last did not take', async () => {
  const input = new InputWindow(new PassThrough());
  input.add(Buffer.from('early '));
  const [first, second] = [new PassThrough(), new PassThrough()];
  input.sendTo(first);
  input.taken(2);
  expect((await sentTo(first)).join('')).toBe('early ');
  input.add(Buffer.from('late'));
  input.sendTo(second);
  expect([input.offset, (await sentTo(second)).join('')]).toEqual([2, 'rly late']);
});

it('sends another attempt only the input that no relay was sent', async () => {
  const input = new InputWindow();
  const [first, second] = [new PassThrough(), new PassThrough()];
  input.sendTo(first);
  input.add(Buffer.from('exit'));
  first.destroy();
  input.add(Buffer.from('later'));
  input.forgetSent();
  input.sendTo(second);
  expect([input.offset, (await sentTo(second)).join('')]).toEqual([4, 'later']);
});

it('stays within its window, and ends only after the last byte', async () => {
  const source = new PassThrough().resume();
  const input = new InputWindow(source);
  const relay = new PassThrough();
  input.sendTo(relay);
  input.add(Buffer.alloc(INPUT_WINDOW_BYTES + 3, 'x'));
  input.close();
  expect(source.isPaused()).toBe(true);
  input.taken(10);
  expect(source.isPaused()).toBe(false);
  const frames = await sentTo(relay);
  expect(frames.slice(-2).map(String)).toEqual(['xxx', RELAY.endOfInput]);
  expect(Buffer.concat(frames.slice(0, -2))).toHaveLength(INPUT_WINDOW_BYTES);
});
