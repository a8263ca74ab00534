import { expect, it } from 'vitest';
import { createProgram } from './program.js';

function complaint(line) {
  let said = '';
  const silence = (command) => {
    command.configureOutput({ writeErr: (text) => (said += text) }).exitOverride();
    command.commands.forEach(silence);
    return command;
  };
  expect(() => silence(createProgram('0')).parse(line.split(' '), { from: 'user' })).toThrow();
  return said.trimEnd();
}

it.each([
  ['run --time 1h -- true', 'did you mean --timeout, as in "--timeout 1h30m"?'],
  ['run --time=01:00:00', 'did you mean --timeout, as in "--timeout 1h30m"?'],
  ['run --mem 4G', 'did you mean --memory, as in "--memory 8Gi"?'],
  ['run --gres=gpu:2', 'did you mean --gpu, as in "--gpu 2"?'],
  ['run --cpus-per-task 4', 'did you mean --cpu, as in "--cpu 4"?'],
  ['run --dependency=afterok:1', 'did you mean --after, as in "--after JOB"?'],
  ['run -J train', 'did you mean --name, as in "--name NAME"?'],
  ['run --partition gpu', 'did you mean --selector, as in "--selector KEY=VALUE"?'],
  ['run --work .', 'did you mean --workdir?'],
  ['run --memroy 1Gi', 'did you mean --memory?'],
  ['run -gpu 1', 'did you mean --gpu?'],
  ['logs j1 --time', 'did you mean --timestamps?'],
  ['nodes --mem', '"berth nodes --help" lists the options'],
  ['group create g --strat PACK', 'did you mean --strategy?'],
  ['ps', 'did you mean "berth jobs"?'],
  ['queue', 'did you mean "berth jobs"?'],
  ['kill j1', 'did you mean "berth cancel"?'],
  ['submit', 'did you mean "berth run --detach"?'],
  ['rnu', 'did you mean "berth run"?'],
  ['dash', 'did you mean "berth dashboard"?'],
  ['group lst', 'did you mean "berth group list"?'],
  ['__complet', '"berth --help" lists the commands'],
])('answers "berth %s"', (line, advice) => {
  expect(complaint(line).replace(/^berth: unknown (option|command) '.*?'; /, '')).toBe(advice);
});

it.each([
  ['run --retries x', '--retries: "x" is invalid. Expected a whole number, 0 or more.'],
  ['completion tcsh', 'the shell "tcsh" is invalid. Allowed choices are bash, zsh, fish.'],
  ['run --gpu', '--gpu needs a value: whole GPUs, or a fraction of one'],
  ['apply', '--file is required: a file, or - for standard input (repeatable)'],
  ['drain', 'the node is missing; usage: berth drain [options] <node>'],
  ['undrain a b', 'unexpected "b"; usage: berth undrain [options] <node>'],
  ['nodes \u001b[2J', 'unexpected "\\u001b[2J"; usage: berth nodes [options]'],
])('says what is wrong with "berth %s"', (line, said) => expect(complaint(line)).toBe(`berth: ${said}`));
