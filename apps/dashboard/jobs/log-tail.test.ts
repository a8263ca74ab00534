import { expect, it } from 'vitest';
import { KEPT_LINES, LogTail, shownText } from './log-tail.js';

function tailOf(...chunks: [task: number, data: string | Buffer, more?: object][]) {
  const tail = new LogTail();
  for (const [task, data, more] of chunks)
    tail.add([{ attempt: `a${task}`, task, number: 1, stream: 'stdout', data: Buffer.from(data), ...more }]);
  return tail;
}

it("joins each task's lines and characters across chunks", () => {
  const bytes = Buffer.from('né\n\nend');
  const { lines } = tailOf([0, bytes.subarray(0, 2)], [1, 'other\n'], [0, bytes.subarray(2)]);
  expect(lines.map(shownText)).toEqual(['né', 'other', '', 'end']);
});

it('shows what a terminal would leave of colours and progress bars', () => {
  const { lines } = tailOf([0, '\x1b[31mred\x1b[0m\r\n'], [0, '10%\r'.repeat(5000)], [0, '100%\n']);
  expect(lines.map(shownText)).toEqual(['red', '100%']);
});

it('keeps the last state of a bar that ends with a return and a reset of its colour', () => {
  const { lines } = tailOf([0, '\x1b[32m9%\r100%\r\x1b[0'], [0, 'm\n']);
  expect(lines.map(shownText)).toEqual(['100%']);
});

it('marks gaps and later attempts, and joins no line across them', () => {
  const rerun = { attempt: 'b', number: 2 };
  const { lines } = tailOf([0, '12'], [0, '89', { missingBytes: 2048 }], [0, 'a', rerun], [0, 'b', rerun]);
  expect(lines.map(shownText)).toEqual(['12', '2Ki of stdout is missing here', '89', 'Attempt 2', 'ab']);
});

it('knows when it starts after the start', () => {
  expect([0, 7].map((offset) => tailOf([0, 'a\n', { offset }]).isCut)).toEqual([false, true]);
});

it('keeps a bounded tail', () => {
  const tail = tailOf([0, 'x\n'.repeat(3 * KEPT_LINES)], [0, 'y'.repeat(50_000)]);
  expect([tail.lines.length, tail.isCut, tail.lines.at(-1)!.text.length]).toEqual([KEPT_LINES, true, 2001]);
});
