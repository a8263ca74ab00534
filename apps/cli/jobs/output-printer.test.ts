import { expect, it } from 'vitest';
import { Allowance } from './backlog.js';
import { OutputPrinter } from './output-printer.js';

it('lets go of the unfinished last lines of a large array as it learns that their tasks have ended', async () => {
  const allowance = new Allowance(1000);
  let [text, ended, leastLeft] = ['', 0, Infinity];
  const screen = { write: async (_, pieces) => (text += [...pieces].join('')), show: () => undefined };
  const findLastAttempts = async () => {
    for (; ended < 200; ended++) printer.noteLastAttempt({ task: ended, number: 1, outputBytes: 100 });
  };
  const printer = new OutputPrinter(
    screen,
    { interleaved: true, prefix: false, findLastAttempts },
    allowance,
  );
  const lines = Array.from({ length: 200 }, (_, task) => String(task).padEnd(100, '.'));
  async function* pages() {
    for (const [task, line] of lines.entries()) {
      leastLeft = Math.min(leastLeft, allowance.leftBytes);
      yield { chunks: [{ task, number: 1, stream: 'stdout', data: Buffer.from(line) }] };
    }
  }
  await printer.print(pages());
  await printer.finish();
  expect([text, leastLeft]).toEqual([`${lines.join('\n')}\n`, 400]);
});
