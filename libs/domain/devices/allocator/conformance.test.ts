import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { selects } from './cel/selector.js';
import { allocate, deviceCase, problemOfCase } from './index.js';
import { StepCounter } from './limits.js';
import { brokenRule } from './testing/rules.js';

const read = (file) =>
  readFileSync(new URL(`fixtures/${file}`, import.meta.url), 'utf8')
    .replace(/(?<="int":)\d{16,}/g, '"$&"')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

const requestsOf = (results) => results.map(({ claim, request }) => `${claim} ${request}`).sort();

function worldOf(input) {
  return {
    ...input,
    claims: input.claims.map(({ metadata, spec }) => ({ name: metadata.name, devices: spec.devices })),
    selects: (request, device) => {
      const { spec } = input.classes.find(({ metadata }) => metadata.name === request.deviceClassName);
      const expressions = [...(spec.selectors ?? []), ...(request.selectors ?? [])].map(
        ({ cel }) => cel.expression,
      );
      return selects(expressions, device, new StepCounter({})) === true;
    },
  };
}

function agrees(input, maxSteps) {
  const problem = () => problemOfCase(deviceCase.parse(input));
  if (input.expect.verdict === 'invalid')
    return expect(problem).toThrow(expect.objectContaining({ code: 'invalid' }));
  const { verdict, grants = [] } = allocate(structuredClone(problem()), { maxSteps });
  expect(verdict).toBe(input.expect.verdict);
  expect(requestsOf(grants)).toEqual(requestsOf(input.expect.results));
  expect(brokenRule(worldOf(input), grants)).toBeUndefined();
  expect(brokenRule(worldOf(input), input.expect.results)).toBeUndefined();
}

it.each(read('cases.jsonl'))('agrees with Kubernetes on $name', (input) => agrees(input, 100_000));

it.each(read('hard.jsonl'))('answers $name in a few thousand steps', (input) => agrees(input, 5000));
