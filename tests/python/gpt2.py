"""GPT-2 with a cache of keys and values, written from its weights without PyTorch."""

import numpy as np

from models import parse


def linear(result, source, name):
    return f"{result}_ = MatMul({source}, {name}_weight) {result} = Add({result}_, {name}_bias) "


def norm(result, source, name):
    return f"{result} = LayerNormalization({source}, {name}_weight, {name}_bias) "


def layer(i):
    h = f"h_{i}"
    text = norm("a#", f"x{i}", f"{h}_ln_1") + linear("all#", "a#", f"{h}_attn_c_attn")
    text += f"""
        heads# = Reshape(all#, split) swapped# = Transpose<perm=[0,2,1,3]>(heads#)
        q#, k#, v# = Split<axis=1, num_outputs=3>(swapped#)
        keys# = Concat<axis=2>(past_keys#, k#) values# = Concat<axis=2>(past_values#, v#)
        kt# = Transpose<perm=[0,1,3,2]>(keys#) s# = MatMul(q#, kt#) scaled# = Mul(s#, scale)
        masked# = Add(scaled#, mask) p# = Softmax(masked#) o# = MatMul(p#, values#)
        back# = Transpose<perm=[0,2,1,3]>(o#) joined# = Reshape(back#, join)
        {linear("mixed#", "joined#", f"{h}_attn_c_proj")} r# = Add(x{i}, mixed#)
        {norm("b#", "r#", f"{h}_ln_2")} {linear("wide#", "b#", f"{h}_mlp_c_fc")}
        g# = Gelu<approximate="tanh">(wide#) {linear("narrow#", "g#", f"{h}_mlp_c_proj")}
        x{i + 1} = Add(r#, narrow#) """
    return text.replace("#", str(i))


def decoder(weights, layers=6):
    def cache(prefix, length):
        kinds = [f"{prefix}{kind}{i}" for i in range(layers) for kind in ("keys", "values")]
        return ", ".join(f"float[n,12,{length},64] {name}" for name in kinds)

    text = f"""g (int64[n,t] ids, int64[n,total] live, int64[n,t] places, {cache("past_", "past")})
        => (float[n,t,50257] logits, {cache("", "total")})
        <int64[4] split = {{0,0,36,64}}, int64[3] join = {{0,0,768}}, float scale = {{0.125}},
         float zero = {{0}}, float low = {{-3e38}}, int64 one = {{1}}, int64[2] rows = {{1,2}},
         int64[2] columns = {{1,3}}> {{
        counts = CumSum(live, one) seen = Unsqueeze(counts, rows) own = Unsqueeze(places, columns)
        next = Add(own, one) hidden = Greater(seen, next) mask = Where(hidden, low, zero)
        words = Gather(wte_weight, ids) where = Gather(wpe_weight, places) x0 = Add(words, where)
        {"".join(map(layer, range(layers)))} {norm("last", f"x{layers}", "ln_f")}
        logits = MatMul(last, head) }}"""
    named = {k.removeprefix("transformer.").replace(".", "_"): v for k, v in weights.items()}
    named["head"] = np.ascontiguousarray(named["wte_weight"].T)
    return parse(text, 20, **{name: value for name, value in named.items() if name in text})
