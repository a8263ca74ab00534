import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Allowance } from './backlog.js';
import { LineJoiner, type JoinMode } from './line-joiner.js';

function joinerOf(mode: JoinMode, { labelled = true, allowance = new Allowance() } = {}) {
  const joiner = new LineJoiner(mode, allowance);
  const printed: Buffer[] = [];
  const print = (pieces) => {
    const taken = [...pieces];
    printed.push(...taken);
    return Buffer.concat(taken).toString();
  };
  return {
    joiner,
    push: (task, bytes) => print(joiner.push(task, Buffer.from(bytes), labelled ? `[${task}] ` : '')),
    end: (task) => print(joiner.endLine(task)),
    stall: () => print(joiner.stalled()) + print(joiner.stalled()),
    text: () => Buffer.concat(printed).toString(),
  };
}

/** Three tasks write these texts in small pieces, in any order, with pauses between. */
function checkMixed(mode: JoinMode, units: string[], check: (sent: string, got: string[]) => void) {
  const text = fc.string({ unit: fc.constantFrom(...units), minLength: 1 });
  const cut = fc.tuple(fc.nat(2), fc.integer({ min: 1, max: 5 }), fc.boolean());
  const property = fc.property(
    fc.tuple(text, text, text),
    fc.array(cut, { size: 'medium' }),
    (texts, cuts) => {
      const left = texts.map((each) => Buffer.from(each));
      const output = joinerOf(mode);
      for (const [task, length, pauses] of [...cuts, [0, 999], [1, 999], [2, 999]]) {
        output.push(task, left[task].subarray(0, length));
        left[task] = left[task].subarray(length);
        if (pauses) output.stall();
      }
      for (const task of texts.keys()) output.end(task);
      const lines = output.text().split('\n');
      expect(lines.pop()).toBe('');
      for (const line of lines) expect(line).toMatch(/^\[\d\] /);
      for (const [task, sent] of texts.entries()) {
        const label = `[${task}] `;
        const got = lines.filter((line) => line.startsWith(label));
        check(
          sent,
          got.map((line) => line.replaceAll(label, '')),
        );
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
}

describe.each(['pipe', 'terminal'] as const)('to a %s', (mode) => {
  it("every task's lines stay whole and in order, with LF or CRLF, however they are cut and mixed", () => {
    checkMixed(mode, ['a', 'é', '😀', '$&', '\n', '\r\n'], (sent, got) =>
      expect(got).toEqual(sent.replace(/\n$/, '').split('\n')),
    );
  });

  it('a line that is larger than the memory allowed stays whole', () => {
    const allowance = new Allowance(100_000);
    const output = joinerOf(mode, { labelled: false, allowance });
    const pieceOf = (task, at) => `${task}${at % 10}`.repeat(32_768);
    for (let at = 0; at < 48; at++) {
      for (const task of [0, 1]) expect(output.push(task, pieceOf(task, at))).toBe('');
      expect(allowance.leftBytes).toBeGreaterThanOrEqual(0);
    }
    for (const task of [1, 0])
      expect(
        output.push(task, '\n') === `${Array.from({ length: 48 }, (_, at) => pieceOf(task, at)).join('')}\n`,
      ).toBe(true);
    expect(allowance.leftBytes).toBe(100_000);
  });
});

describe('a progress bar', () => {
  it("loses no text in a pipe, and never shares a line with another task's", () => {
    const textOf = (text) => text.replace(/[\r\n]/g, '');
    checkMixed('pipe', ['a', 'b', '\r', '\n'], (sent, got) =>
      expect(textOf(got.join(''))).toBe(textOf(sent)),
    );
  });

  it('reaches a pipe state by state, wherever its return is', () => {
    const { push, stall } = joinerOf('pipe');
    expect(push(0, '10%\r')).toBe('[0] 10%\r');
    expect(push(0, '20%\r')).toBe('[0] 20%\r');
    expect(push(1, '\r5%') + stall()).toBe('\n[1] \r[1] 5%');
    expect(push(0, '\nnext\n')).toBe('\n[0] next\n');
    expect(push(1, '\n') + push(2, 'no return') + stall()).toBe('');
  });

  it('is kept for a terminal as a live line, in bounded memory', () => {
    const { joiner, push, stall } = joinerOf('terminal');
    for (let step = 0; step <= 5000; step++) expect(push(3, `\r\x1b[32m${step} é\x1b[0m\r\x1b[0m`)).toBe('');
    expect(stall()).toBe('');
    expect(joiner.liveTasks().map((task) => joiner.liveLine(task))).toEqual(['[3] 5000 é']);
    const line = push(3, '\n');
    expect(line).toContain('5000 é');
    expect(line.length).toBeLessThan(8000);
    expect(joiner.liveTasks()).toEqual([]);
  });
});

it("passes one task's bytes at once, with a label at each line's start", () => {
  const { push } = joinerOf('single');
  expect([push(0, 'Name? '), push(0, 'ok\r'), push(0, '\na\n'), push(0, 'b')]).toEqual([
    '[0] Name? ',
    'ok\r',
    '\n[0] a\n',
    '[0] b',
  ]);
});
