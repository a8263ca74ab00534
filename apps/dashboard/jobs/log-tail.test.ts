import { expect, it } from 'vitest';
import { KEPT_LINES, LogTail, shownText } from './log-tail.js';

function tailOf(...chunks: [task: number, data: string | Buffer][]) {
  const tail = new LogTail();
  for (const [index, [task, data]] of chunks.entries())
    tail.add({
      attempt: `a${task}`,
      task,
      number: 1,
      index,
      stream: 'stdout',
      data: Buffer.from(data),
    });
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

it('keeps a bounded tail', () => {
  const tail = tailOf([0, 'x\n'.repeat(3 * KEPT_LINES)], [0, 'y'.repeat(50_000)]);
  expect([tail.lines.length, tail.isCut, tail.lines.at(-1)!.text.length]).toEqual([KEPT_LINES, true, 2001]);
});
