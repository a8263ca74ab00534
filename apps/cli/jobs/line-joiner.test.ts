import fc from 'fast-check';
import { expect, it } from 'vitest';
import { LineJoiner } from './line-joiner.js';

const chunk = (task, bytes) => ({
  attempt: `a${task}`,
  task,
  stream: 'stdout',
  data: Buffer.from(bytes),
});
const textOf = (outputs) => Buffer.concat([...outputs].map(({ bytes }) => bytes)).toString();

it("keeps every task's lines whole and in order, however they are cut and mixed", () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'é', '😀', '$&', '\n'), minLength: 1 });
  const cuts = fc.array(fc.tuple(fc.nat(2), fc.integer({ min: 1, max: 5 })), { size: 'medium' });
  const property = fc.property(fc.tuple(text, text, text), cuts, (texts, cuts) => {
    const left = texts.map((each) => Buffer.from(each));
    const joiner = new LineJoiner(() => true);
    const outputs = [...cuts, [0, 999], [1, 999], [2, 999]].flatMap(([task, length]) => {
      const piece = left[task].subarray(0, length);
      left[task] = left[task].subarray(length);
      return [...joiner.push(chunk(task, piece))];
    });
    const lines = textOf([...outputs, ...joiner.flush()]).split('\n');
    for (const [task, sent] of texts.entries()) {
      const got = lines.filter((line) => line.startsWith(`[${task}] `)).map((line) => line.slice(4));
      expect(got).toEqual(sent.replace(/\n$/, '').split('\n'));
    }
  });
  fc.assert(property, { seed: 1 });
});

it('does not hold an endless line', () => {
  const joiner = new LineJoiner(() => false);
  const outputs = Array.from({ length: 17 }, () => [...joiner.push(chunk(0, Buffer.alloc(65_536, 'x')))]);
  expect(textOf(outputs.flat())).toHaveLength(17 * 65_536 + 1);
});
