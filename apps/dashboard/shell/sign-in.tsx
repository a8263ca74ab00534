import { useActionState, useEffect, type ReactNode } from 'react';
import icon from '../icon.svg';
import { useStore } from '../live/store.js';
import { route } from './route.js';
import { rememberPlace, signIn } from './session.js';

async function attempt(_: string | undefined, form: FormData): Promise<string | undefined> {
  try {
    await signIn(String(form.get('token')).trim());
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}

export function SignIn({ problem: earlier }: { problem?: string }): ReactNode {
  const [problem, submit, isPending] = useActionState(attempt, earlier);
  useEffect(rememberPlace, [useStore(route)]);
  return (
    <main className="gate">
      <form className="panel padded stack" action={submit}>
        <h1 className="brand">
          <img src={icon} alt="" /> Sign in to Berth
        </h1>
        <p className="muted">
          Run <code>berth dashboard</code> and open the link that it prints, or paste a token.
        </p>
        <label className="field">
          Token
          <input name="token" type="password" autoComplete="off" required autoFocus />
        </label>
        {problem && (
          <p className="notice bad" role="alert">
            {problem}
          </p>
        )}
        <button className="primary" disabled={isPending}>
          Sign in
        </button>
      </form>
    </main>
  );
}
