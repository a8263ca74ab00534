import { spawn } from 'node:child_process';

const OUTPUT_BYTES = 16 * 2 ** 20;
const ERROR_TAIL = 300;

function killGroup(leader: number): void {
  try {
    process.kill(-leader, 'SIGKILL');
  } catch {
    // It has ended, or runs as someone else now. Either way its answer is no longer awaited.
  }
}

/** The program's standard output. It has a process group of its own, so that a hung one dies with its children. */
export function runProgram(
  [program = '', ...args]: readonly string[],
  input: string,
  options: { cwd: string; env: NodeJS.ProcessEnv },
  abandoned: AbortSignal,
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { ...options, detached: true });
    child.on('error', reject);
    const { pid } = child;
    if (pid === undefined) return;
    const stop = (why: string): void => {
      killGroup(pid);
      child.stdout.destroy();
      child.stderr.destroy();
      reject(new Error(`${program} ${why}`));
    };
    abandoned.addEventListener('abort', () => stop('was abandoned'));

    const output: Buffer[] = [];
    let [outputBytes, errorTail] = [0, ''];
    child.stdout.on('data', (data: Buffer) => {
      output.push(data);
      outputBytes += data.length;
      if (outputBytes > OUTPUT_BYTES) stop(`printed more than ${OUTPUT_BYTES} bytes`);
    });
    child.stderr.setEncoding('utf8').on('data', (data: string) => {
      errorTail = (errorTail + data).slice(-ERROR_TAIL);
    });
    // A program need not read its input.
    child.stdin.on('error', () => undefined).end(input);
    child.on('close', (code, signal) => {
      if (code === 0) return resolve(Buffer.concat(output).toString());
      const ending = signal ? `was ended by ${signal}` : `exited with code ${code}`;
      reject(new Error(`${program} ${ending}${errorTail && `: ${errorTail}`}`));
    });
  });
}
