import { expect, it } from 'vitest';
import { StepCounter } from '../limits.js';
import { DRIVER, times, where } from '../testing/builders.js';
import { expressionProblem, selects } from './selector.js';

const device = {
  driver: DRIVER,
  spec: {
    attributes: {
      model: { string: 'A100-SXM4' },
      index: { int: 3 },
      ecc: { bool: true },
      cuda: { version: '12.4.0' },
    },
    capacity: { memory: { value: '40Gi' } },
  },
};
const spelled = (text) => where(text).selectors[0].cel.expression;
const verdict = (text, limits = {}) => selects([spelled(text)], { ...device }, new StepCounter(limits));

it.each([
  '!("unknown" in device.attributes) && device.attributes["unknown"] == {}',
  'cel.bind(all, device.attributes, !("x" in all) && size(all["x"]) == 0 && all.size() == 1)',
  'has(@.model) && !has(@.vendor) && has(device.driver) && !device.allowMultipleAllocations',
  'cel.bind(g, @, has(g.model) && !has(g.vendor))',
  'cel.bind(x, @.missing, @.ecc || x)',
  'cel.bind(x, 1, cel.bind(x, x + 1, [5].all(x, x == 5) && x == 2))',
  'cel.bind(l, [1, 2], l.map(x, x * 2).sum() == 6)',
  '@.all(name, value, name != "index" || value == 3)',
  '["a", "b"].exists(at, it, at == 1 && it == "b") && [1, 2].existsOne(at, it, it == 2)',
  '[4, 5].transformList(at, it, at > 0, it * 2) == [10]',
  '{"a": 1, "b": 2}.transformMap(k, v, v > 1, v + 1) == {"b": 3}',
  '{3: "a"}[@.index] == "a" && {3: "a"}.all(k, k == 3) && {"constructor": 1}.size() == 1 && {"a": 1}.a == 1',
  '[1, 2, 3].map(x, x > 1, x * x) == [4, 9] && [].all(x, false)',
  '[@.index, @.model].exists(it, it == 3) && @.index in [1.0, 3.0] && @.index == 3u',
  '@.index > 2.5 && 1 < 1.5 && 2u > 1 && double(@.index) == 3.0 && int(2u) == 2',
  '1 - (2 - 3) - 4 == -2 && -(-1) == 1 && !!true && 0x10 == 16',
  'type(@.model) == string && type(@.index) == int && type(@.ecc) != string && @.model != null',
  'type(@.cuda) != string && type(@.cuda) == type(semver("1.0.0"))',
  '@.cuda != "12.4.0" && @.cuda != semver("1.0.0") && @.cuda in [semver("12.4.0")]',
  'semver("1.0.0-2").isLessThan(semver("1.0.0-a")) && semver("v01", true) == semver("1.0.0") && isSemver("1.2", true)',
  'quantity("1Gi").add(1).sub(quantity("1")) == quantity("1024Mi") && quantity("-1m").sign() == -1',
  'device.capacity[device.driver].all(name, device.capacity[device.driver][name].isGreaterThan(quantity("1")))',
  'device.capacity["other"].?memory.orValue(quantity("0")).isLessThan(quantity("1"))',
  '@.?cuda.optMap(v, v.major() == 12).orValue(false) && !@.?x.optFlatMap(v, optional.of(v)).hasValue()',
  '@.?index == optional.of(3) && @.?x == optional.none() && !optional.ofNonZeroValue("").hasValue()',
  '@.?model.orValue("").startsWith("A") && [1][?3].orValue(7) == 7 && [1, 2].last().value() == 2',
  String.raw`matches(@.model, r"^[[:alpha:]]\d+") && @.model.matches('(?P<n>SXM)\\d\\z')`,
  '"a1b22".findAll("[0-9]+", 1) == ["1"] && "ab".find("x") == "" && "ab".findAll("a*") == ["a", ""]',
  '!"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!".matches("^(a+)+$")',
  '"aaa".replace("a", "b", 2) == "bba" && "ab".replace("", "-") == "-a-b-" && "É".lowerAscii() == "É"',
  '@.model.split("-").join("_").upperAscii() == "A100_SXM4" && " a ".trim() == "a" && @.model.lastIndexOf("0") == 3',
  '"%s-%d".format([@.model, 3]) == "A100-SXM4-3" && strings.quote("a") == \'"a"\'',
  '[3, 1, 2].sort() == [1, 2, 3] && [1, 2].isSorted() && [2, 1].min() == 1 && ["a", "b"].indexOf("b") == 1',
  '["bb", "a"].sortBy(s, s.size()) == ["a", "bb"] && [[1], [1]].flatten().distinct() == [1]',
  'lists.range(4).slice(1, 3).reverse() == [2, 1] && sets.intersects([@.model], ["A100-SXM4"])',
  'sets.equivalent([1, 1], [1]) && duration("1m") > duration("1s") && b"a" == b"a"',
  '[1, 2].map(x, [x].map(y, x + y)) == [[2], [4]] && @.filter(k, k.startsWith("e")) == ["ecc"]',
  '(@.ecc ? @.model : "none") == """A100-SXM4""" && [1, 2,].size() == 2',
  times(600, (at) => `1 == ${at}`).join(' || '),
])('holds: %s', (text) => expect(verdict(text)).toBe(true));

it.each([
  ['device.driver ==', 'Unexpected token'],
  ['device.vendor == "x"', 'vendor'],
  ['has(device.vendor)', 'vendor'],
  ['device.driver == 1', 'string == int'],
  ['cel.bind(x, "a", x == 1)', 'string == int'],
  ['device.driver.matches(1)', 'string.matches(int)'],
  ['device.driver.find("(") == ""', 'missing closing )'],
  ['device.driver', 'must give true or false'],
  ['[1, "a"].size() == 2', 'same type'],
  ['lists.range(2000).all(a, lists.range(2000).all(b, a != b))', 'too costly'],
  [`${'('.repeat(3000)}true${')'.repeat(3000)}`, 'maxDepth'],
  [`${'{1: 1}.transformMap(k, v, '.repeat(60)}true${', v) == {}'.repeat(60)}`, 'nested too deeply'],
  [`"a".matches("(${'abc'.repeat(3000)}){1000}")`, 'too large'],
  ['sized__(true)', 'no function'],
])('refuses at submission: %s', (text, cause) => expect(expressionProblem(spelled(text))).toContain(cause));

const doubling = (seed, twice, end) =>
  `cel.bind(x, ${seed}, ${`cel.bind(x, ${twice}, `.repeat(45)}${end}${')'.repeat(46)}`;
const runaway = 'cel.bind(l, lists.range(@.index * 1000), l.all(a, l.all(b, a + b >= 0))) || true';

it.each([
  ['@.vendor == "x"', 'No such key: vendor'],
  ['cel.bind(x, @.vendor, x == 1)', 'No such key: vendor'],
  ['@.cuda == "12.4.0"', 'Semver can be compared only with another'],
  ['@.model.matches(@.model + "(")', 'missing closing )'],
  ['@.index', 'neither true nor false'],
  ['[].min() == 1', 'empty list'],
  [runaway, 'cost passed the limit'],
  [doubling('"ab"', 'x + x', 'x == ""'), 'cost passed the limit'],
  [doubling('dyn([1])', 'dyn([x, x])', 'x == x'), 'cost passed the limit'],
  [doubling('"aa"', 'x.replace("a", x)', 'x == ""'), 'cost passed the limit'],
  ['lists.range(9000000000).size() > 0', 'cost passed the limit'],
])('fails on the device: %s', (text, cause) =>
  expect(verdict(text)).toEqual({ failure: expect.stringContaining(cause) }),
);

it('notices a stop inside a loop, though || would swallow an error', () => {
  let polls = 0;
  expect(() => verdict(runaway, { cause: () => (++polls > 3 ? 'cancelled' : undefined) })).toThrow(
    'the job was cancelled',
  );
  expect(polls).toBe(4);
});
