package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// etcd is the address of etcd's JSON gateway.
type etcd string

type pair struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

// list returns what is under a prefix, in the order of the keys.
func (e etcd) list(ctx context.Context, prefix string) ([]pair, error) {
	body, err := post(ctx, string(e)+"/v3/kv/range", map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "\xff")})
	if err != nil {
		return nil, err
	}
	var answer struct{ KVs []pair }
	err = json.Unmarshal(body, &answer)
	return answer.KVs, err
}

// put writes up to 128 pairs in one transaction.
func (e etcd) put(ctx context.Context, pairs []pair) error {
	var puts []map[string]pair
	for _, p := range pairs {
		puts = append(puts, map[string]pair{"request_put": p})
	}
	_, err := post(ctx, string(e)+"/v3/kv/txn", map[string][]map[string]pair{"success": puts})
	return err
}

func post[T any](ctx context.Context, url string, message T) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("POST %s: %s: %s", url, response.Status, body)
	}
	return body, err
}
