import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { breakingChanges } from './breaking-changes.js';
import { definitions } from './schemas.js';

const text = z.string();
const compare = (name, before, after) =>
  breakingChanges({ [name]: z.toJSONSchema(z.object(before)) }, { [name]: z.toJSONSchema(z.object(after)) });

describe('a change to a schema', () => {
  it.each([
    ['a new optional field', {}, { a: text.optional() }, [], []],
    ['a new required field', {}, { a: text }, ['became required'], []],
    ['a removed optional field', { a: text.optional() }, {}, ['was removed'], ['was removed']],
    ['a field that becomes optional', { a: text }, { a: text.optional() }, [], ['became optional']],
    ['another type', { a: text }, { a: z.boolean() }, ['its type changed'], ['its type changed']],
    ['a new value', { a: z.enum(['x']) }, { a: z.enum(['x', 'y']) }, [], ['has a new value']],
    ['a lost value', { a: z.enum(['x', 'y']) }, { a: z.enum(['x']) }, ['a value is no longer accepted'], []],
    ['a lower limit', { a: text.max(9) }, { a: text.max(8) }, ['its maxLength changed'], []],
    ['a new alternative', { a: text }, { a: z.union([text, z.array(text)]) }, [], ['its type changed']],
    ['null', { a: text }, { a: text.nullable() }, [], ['its type changed']],
  ])('%s', (_, before, after, asInput, asResult) => {
    expect(compare('XInput', before, after)).toEqual(asInput.map((fault) => `XInput.a: ${fault}`));
    expect(compare('XResult', before, after)).toEqual(asResult.map((fault) => `XResult.a: ${fault}`));
  });

  it('is found inside lists and behind references', () => {
    const list = { type: 'array', items: { $ref: '#/definitions/Item' } };
    const before = { XResult: list, Item: z.toJSONSchema(z.object({ a: text })) };
    expect(breakingChanges(before, { XResult: list, Item: z.toJSONSchema(z.object({})) })).toContain(
      'XResult[].a: was removed',
    );
  });

  it('breaks when a whole operation or event goes', () => {
    expect(breakingChanges({ XData: {} }, {})).toEqual(['XData: was removed']);
  });
});

it('breaks nothing that the baseline promises', () => {
  const baseline = JSON.parse(readFileSync(new URL('../../../api/baseline.json', import.meta.url), 'utf8'));
  expect(breakingChanges(baseline.definitions, definitions())).toEqual([]);
});
